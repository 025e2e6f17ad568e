"""torchvision's Mask R-CNN with the sizes and the recipe of a job, and pycocotools to score it."""

import contextlib
import io
import math
import random
from pathlib import Path
from typing import Any

import detector_recipe as recipe
import numpy
import torch
from PIL import Image
from pycocotools import mask as run_lengths
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from safetensors.torch import load_file
from torchvision.models import resnet18
from torchvision.models.detection import MaskRCNN, backbone_utils, faster_rcnn, mask_rcnn
from torchvision.ops import FrozenBatchNorm2d, masks_to_boxes

Example = tuple[Any, dict[str, Any]]


def build(job: Any, weights: Path) -> Any:
    """Batch norm, the stem and the first stage are frozen, as torchvision has it by default."""
    body = resnet18(norm_layer=FrozenBatchNorm2d)
    body.load_state_dict(load_file(weights))
    for name, parameter in body.named_parameters():
        parameter.requires_grad_(not name.startswith(("conv1", "layer1")))
    heads, size = recipe.heads_of(job), recipe.size_of(job)
    channels, units, classes = heads["channels"], heads["box_units"], heads["classes"] + 1
    stages = {f"layer{k + 1}": str(k) for k in range(4)}
    return MaskRCNN(
        backbone_utils.BackboneWithFPN(body, stages, [64, 128, 256, 512], channels),
        min_size=min(size),
        max_size=max(size),
        rpn_pre_nms_top_n_train=heads["candidates"],
        rpn_pre_nms_top_n_test=heads["candidates"],
        rpn_post_nms_top_n_train=heads["proposals"],
        rpn_post_nms_top_n_test=heads["proposals"],
        box_head=faster_rcnn.TwoMLPHead(channels * 7 * 7, units),
        box_predictor=faster_rcnn.FastRCNNPredictor(units, classes),
        box_batch_size_per_image=heads["sampled_regions"],
        box_detections_per_img=heads["detections"],
        mask_head=mask_rcnn.MaskRCNNHeads(channels, (channels,) * 4, 1),
        mask_predictor=mask_rcnn.MaskRCNNPredictor(channels, channels, classes),
    ).to(memory_format=torch.channels_last)


def optimizer_of(job: Any, model: Any) -> Any:
    rate = float(job["learning-rate"]["CosineDecay"]["warmup_target"])
    factor = job["learning-rate-factors"]["backbone"]
    body = {p for p in model.backbone.body.parameters() if p.requires_grad}
    rest = [p for p in model.parameters() if p.requires_grad and p not in body]
    groups = [{"params": list(body), "lr": rate * factor}, {"params": rest}]
    return torch.optim.Adam(groups, lr=rate, eps=1e-7, fused=True)


def read(file: Path, flip: bool = False) -> Example:
    pixels = torch.from_numpy(numpy.array(Image.open(file).convert("RGB"))).permute(2, 0, 1) / 255
    _, mask_file = recipe.files_of(file.parent.parent, file.stem)
    numbers = torch.from_numpy(numpy.array(Image.open(mask_file)))
    if flip:
        pixels, numbers = pixels.flip(-1), numbers.flip(-1)
    masks = (numbers == numbers.unique()[1:, None, None]).to(torch.uint8)
    boxes = masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1])
    return pixels, {"boxes": boxes, "masks": masks, "labels": torch.ones(len(masks)).long()}


def images_in(folder: Path) -> list[Path]:
    return sorted((folder / "PNGImages").glob("*.png"))


def step(model: Any, optimizer: Any, batch: list[Example]) -> float:
    optimizer.zero_grad()
    losses = model([image for image, _ in batch], [truth for _, truth in batch])
    loss = torch.stack(list(losses.values())).sum()
    loss.backward()
    optimizer.step()
    return float(loss.detach())


def train(job: Any, model: Any, folder: Path) -> None:
    files, draws = images_in(folder), random.Random(0)
    optimizer = optimizer_of(job, model.train())
    cosine, size = job["learning-rate"]["CosineDecay"], job["batch-size"]
    warmup, decay = cosine["warmup_steps"], cosine["decay_steps"]
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda n: n / warmup if n < warmup else (1 + math.cos(math.pi * (n - warmup) / decay)) / 2,
    )
    for epoch in range(job["epochs"]):
        draws.shuffle(files)
        losses = []
        for first in range(0, len(files), size):
            batch = [read(file, draws.random() < 0.5) for file in files[first : first + size]]
            losses.append(step(model, optimizer, batch))
            schedule.step()
        print(f"torchvision, epoch {epoch + 1}: loss {numpy.mean(losses):.4f}", flush=True)


def as_coco(image_id: int, box: Any, mask: Any) -> dict[str, Any]:
    x1, y1, x2, y2 = box.tolist()
    encoded = run_lengths.encode(numpy.asfortranarray(mask.to(torch.uint8).numpy()))
    box = [x1, y1, x2 - x1, y2 - y1]
    return {"image_id": image_id, "category_id": 1, "bbox": box, "segmentation": encoded}


def score(model: Any, folder: Path) -> dict[str, float]:
    images: list[Any] = []
    objects: list[Any] = []
    results: list[Any] = []
    for number, file in enumerate(images_in(folder)):
        pixels, wanted = read(file)
        images.append({"id": number, "height": pixels.shape[1], "width": pixels.shape[2]})
        for box, mask in zip(wanted["boxes"], wanted["masks"], strict=True):
            facts = {"id": len(objects) + 1, "area": int(mask.sum()), "iscrowd": 0}
            objects.append(as_coco(number, box, mask) | facts)
        with torch.no_grad():
            found = model.eval()([pixels])[0]
        for box, mask, belief in zip(found["boxes"], found["masks"], found["scores"], strict=True):
            results.append(as_coco(number, box, mask[0] > 0.5) | {"score": float(belief)})

    scores = {}
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {"info": {}, "images": images, "annotations": objects}
        truth.dataset["categories"] = [{"id": 1}]
        truth.createIndex()
        for name, kind in (("box", "bbox"), ("mask", "segm")):
            evaluation = COCOeval(truth, truth.loadRes(results), kind)
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
            scores[f"{name}_ap"], scores[f"{name}_ap50"] = map(float, evaluation.stats[:2])
    return scores
