#!/usr/bin/env python3
"""Records what torchvision makes of boxes, regions, and one step of the Mask R-CNN in job.yaml.

pip install torch torchvision h5py pycocotools safetensors
"""

import json
from collections import OrderedDict
from pathlib import Path
from typing import Any
from unittest import mock

import h5py
import numpy
import torch
from PIL import Image
from pycocotools import mask as run_lengths
from safetensors.numpy import save_file
from torch import nn
from torchvision import ops
from torchvision.models.detection import (
    MaskRCNN,
    _utils,
    anchor_utils,
    backbone_utils,
    faster_rcnn,
    mask_rcnn,
)

HERE = Path(__file__).parent
HEIGHT, WIDTH, CHANNELS, UNITS, CLASSES = 128, 192, 4, 8, 2
#: Corner and class. Each is as large as a target's mask, which so loses nothing.
OBJECTS = [(9, 14, 1), (100, 61, 2), (52, 40, 1)]
SIDE = 56
LOSSES = ["loss_objectness", "loss_rpn_box_reg", "loss_classifier", "loss_box_reg", "loss_mask"]


def roi_align(x: Any, boxes: Any, output_size: Any, spatial_scale: float, **_: Any) -> Any:
    return ops.roi_align(x, boxes, output_size, spatial_scale, sampling_ratio=2, aligned=True)


def random_boxes(count: int, room: float, side: float) -> Any:
    corners = torch.rand(2, count, 2) * room - side / 2
    return torch.cat([corners, corners + 0.1 + torch.rand(2, count, 2) * side], 2)


def operations() -> dict[str, Any]:
    x = torch.randn(2, 5, 9, 11, requires_grad=True)
    regions = random_boxes(12, 44, 30)
    pooled = roi_align(x, list(regions), 3, 0.25)
    cotangent = torch.randn_like(pooled)
    pooled.backward(cotangent)
    boxes, references = random_boxes(150, 30, 40), random_boxes(150, 30, 40)
    kept = torch.zeros(2, 150)
    for k in range(2):
        kept[k, ops.nms(boxes[k], -torch.arange(150.0), 0.4)] = 1
    coder = _utils.BoxCoder((10, 10, 5, 5))
    changes = torch.randn(2, 150, 4) * 10
    images = {"x": x, "pooled": pooled, "cotangent": cotangent, "dx": x.grad}
    return {name: array.permute(0, 2, 3, 1) for name, array in images.items()} | {
        "regions": regions,
        "boxes": boxes,
        "references": references,
        "changes": changes,
        "kept": kept,
        "overlaps": torch.stack([ops.box_iou(boxes[k], regions[k]) for k in range(2)]),
        "encoded": torch.stack(coder.encode(list(boxes), list(references))),
        "decoded": coder.decode_single(changes.flatten(0, 1), references.flatten(0, 1)),
    }


def build() -> Any:
    def stage(inputs: int, size: int) -> Any:
        return nn.Sequential(nn.Conv2d(inputs, CHANNELS, size, size), nn.Tanh())

    stages = OrderedDict({"0": stage(3, 4)} | {name: stage(CHANNELS, 2) for name in "123"})
    model = MaskRCNN(
        backbone_utils.BackboneWithFPN(
            nn.Sequential(stages), {name: name for name in stages}, [CHANNELS] * 4, CHANNELS
        ),
        min_size=HEIGHT,
        max_size=WIDTH,
        image_mean=[0] * 3,
        image_std=[1] * 3,
        rpn_anchor_generator=anchor_utils.AnchorGenerator(
            tuple((size,) for size in (48, 64, 128, 160, 256)), ((0.5, 1, 2),) * 5
        ),
        rpn_pre_nms_top_n_train=100,
        rpn_pre_nms_top_n_test=100,
        rpn_post_nms_top_n_train=40,
        rpn_post_nms_top_n_test=40,
        rpn_batch_size_per_image=8192,
        box_head=faster_rcnn.TwoMLPHead(CHANNELS * 7 * 7, UNITS),
        box_predictor=faster_rcnn.FastRCNNPredictor(UNITS, CLASSES + 1),
        box_batch_size_per_image=176,
        box_detections_per_img=6,
        mask_head=mask_rcnn.MaskRCNNHeads(CHANNELS, (CHANNELS,) * 4, 1),
        mask_predictor=mask_rcnn.MaskRCNNPredictor(CHANNELS, CHANNELS, CLASSES + 1),
    )
    for name, parameter in model.named_parameters():
        # Larger than the usual first weights, so that no two scores are close.
        scale = 0.1 if parameter.dim() == 1 else 1.3 * parameter[0].numel() ** -0.5
        nn.init.normal_(parameter, std=scale / 8 if "bbox_pred" in name else scale)
    return model


def variables(model: Any, of: str) -> dict[str, Any]:
    """Each parameter's `data` or `grad`, under trainer's names and in its layout."""
    heads, pyramid, rpn = model.roi_heads, model.backbone.fpn, model.rpn.head
    parts = {
        "head/rpn/hidden": rpn.conv[0][0],
        "objectness": rpn.cls_logits,
        "changes": rpn.bbox_pred,
        "head/box/hidden1": heads.box_head.fc6,
        "head/box/hidden2": heads.box_head.fc7,
        "head/box/classes": heads.box_predictor.cls_score,
        "head/box/changes": heads.box_predictor.bbox_pred,
        "head/mask/enlarge": heads.mask_predictor.conv5_mask,
        "head/mask/output": heads.mask_predictor.mask_fcn_logits,
    }
    for k in range(4):
        parts[f"stage{k + 1}"] = model.backbone.body[str(k)][0]
        parts[f"head/pyramid/lateral{k + 1}"] = pyramid.inner_blocks[k][0]
        parts[f"head/pyramid/output{k + 1}"] = pyramid.layer_blocks[k][0]
        parts[f"head/mask/hidden{k + 1}"] = heads.mask_head[k][0]
    arrays = {}
    for name, part in parts.items():
        kernel = getattr(part.weight, of)
        arrays[f"{name}/kernel"] = kernel.permute(2, 3, 1, 0) if kernel.dim() == 4 else kernel.T
        arrays[f"{name}/bias"] = getattr(part.bias, of)
    by_pixel = arrays["head/box/hidden1/kernel"].unflatten(0, (CHANNELS, -1)).transpose(0, 1)
    arrays["head/box/hidden1/kernel"] = by_pixel.flatten(0, 1)
    for kind in ("kernel", "bias"):
        # torchvision also has a box and a mask for the background, which nothing reads.
        arrays[f"head/box/changes/{kind}"] = arrays[f"head/box/changes/{kind}"][..., 4:]
        arrays[f"head/mask/output/{kind}"] = arrays[f"head/mask/output/{kind}"][..., 1:]
        by_anchor = [
            arrays.pop(f"{name}/{kind}").unflatten(-1, (3, -1))
            for name in ("objectness", "changes")
        ]
        arrays[f"head/rpn/output/{kind}"] = torch.cat(by_anchor, -1).flatten(-2)
    return {name: array.contiguous().numpy() for name, array in sorted(arrays.items())}


def write_scene() -> tuple[Any, dict[str, Any]]:
    """Rings on blocks of random colours, as a picture and a COCO file."""
    blocks = torch.randint(256, (HEIGHT // 4, WIDTH // 4, 3), dtype=torch.uint8)
    pixels = blocks.repeat_interleave(4, 0).repeat_interleave(4, 1)
    Image.fromarray(pixels.numpy()).save(HERE / "scene.png")
    places = torch.arange(SIDE) - (SIDE - 1) / 2
    ring = torch.hypot(places[:, None], places) < SIDE / 2
    ring &= torch.hypot(places[:, None] - 5, places + 8) > 12
    masks = torch.zeros(len(OBJECTS), HEIGHT, WIDTH, dtype=torch.uint8)
    annotations = []
    for k, (x, y, label) in enumerate(OBJECTS):
        masks[k, y : y + SIDE, x : x + SIDE] = ring
        encoded = run_lengths.encode(numpy.asfortranarray(masks[k].numpy()))
        encoded["counts"] = encoded["counts"].decode()
        facts = {"id": k + 1, "image_id": 1, "category_id": label, "bbox": [x, y, SIDE, SIDE]}
        annotations.append(facts | {"segmentation": encoded})
    document = {
        "images": [{"id": 1, "file_name": "scene.png", "height": HEIGHT, "width": WIDTH}],
        "categories": [{"id": 1, "name": "one"}, {"id": 2, "name": "two"}],
        "annotations": annotations,
    }
    (HERE / "scene.json").write_text(json.dumps(document) + "\n")
    return pixels.permute(2, 0, 1) / 255, {
        "boxes": torch.tensor([[x, y, x + SIDE, y + SIDE] for x, y, _ in OBJECTS]).float(),
        "labels": torch.tensor([label for _, _, label in OBJECTS]),
        "masks": masks,
    }


def whole_step() -> dict[str, Any]:
    model = build()
    save_file(variables(model, "data"), HERE / "weights.safetensors")
    image, truth = write_scene()
    losses = model.train()([image], [truth])
    torch.stack(list(losses.values())).sum().backward()
    with torch.no_grad():
        found = model.eval()([image])[0]
    corners = found["boxes"][:, :2]
    return {f"gradients/{name}": array for name, array in variables(model, "grad").items()} | {
        "losses": torch.stack([losses[name] for name in LOSSES]),
        "found/boxes": torch.cat([corners, found["boxes"][:, 2:] - corners], 1),
        "found/scores": found["scores"],
        "found/classes": found["labels"].float(),
    }


def main() -> None:
    torch.manual_seed(0)
    with (
        mock.patch("torchvision.ops.poolers.roi_align", roi_align),
        mock.patch("torchvision.models.detection.roi_heads.roi_align", roi_align),
        h5py.File(HERE / "torchvision.h5", "w") as file,
    ):
        for name, array in (operations() | whole_step()).items():
            file[name] = torch.as_tensor(array).detach().numpy()


if __name__ == "__main__":
    main()
