"""TorchVision's "Object Detection Finetuning Tutorial", with its smallest Faster R-CNN, on random images."""

import torch
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

torch.manual_seed(0)
model = fasterrcnn_mobilenet_v3_large_320_fpn(
    weights_backbone=None, num_classes=2, min_size=128, box_batch_size_per_image=16
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.005, momentum=0.9, weight_decay=0.0005)
warmup = torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=0.001, total_iters=59)
model.train()
for _ in range(60):
    images = [torch.rand(3, 128, 128) for _ in range(2)]
    corners = torch.rand(2, 3, 2) * 60
    targets = [{"boxes": torch.cat([c, c + 60], 1), "labels": torch.ones(3, dtype=torch.int64)} for c in corners]
    loss = torch.stack(list(model(images, targets).values())).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    warmup.step()
