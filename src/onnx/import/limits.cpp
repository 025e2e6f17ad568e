#include "onnx/import/limits.h"
