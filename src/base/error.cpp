#include "base/error.h"

#include <filesystem>
#include <new>

namespace trainer {

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return RunError("the host is out of memory.", "Lower --batch-size, or run fewer ranks on it.");
  } catch (const std::filesystem::filesystem_error& error) {
    return RunError("cannot use " + error.path1().string() + ": " + error.code().message() + ".",
                    "Check the path, its permissions and the free space.");
  } catch (const std::exception& error) {
    return RunError(std::string("internal error: ") + error.what(),
                    "This is a fault in trainer. Please report it, with the command and the job.");
  }
}

std::string describe(const Error& error) {
  std::string text = "trainer: ";
  for (const char letter : error.what() + ("\n" + error.remedy())) {
    text += letter;
    if (letter == '\n') text += "         ";
  }
  return text + "\n";
}

}  // namespace trainer
