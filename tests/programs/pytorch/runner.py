"""Two epochs under mmengine's Runner, with validation after each."""

import torch
from mmengine.evaluator import BaseMetric
from mmengine.model import BaseModel
from mmengine.runner import Runner
from model import FEATURES, Net
from torch.utils.data import DataLoader

BATCH = 8


class Classifier(BaseModel):
    def __init__(self):
        super().__init__()
        self.net = Net()

    def forward(self, x, mode):
        loss = self.net(x).square().mean()
        return {"loss": loss} if mode == "loss" else [{"loss": loss.item()}]


class MeanLoss(BaseMetric):
    default_prefix = "validation"

    def process(self, data_batch, data_samples):
        self.results += [sample["loss"] for sample in data_samples]

    def compute_metrics(self, results):
        return {"loss": sum(results) / len(results)}


def batches(count):
    return DataLoader([{"x": torch.zeros(256, FEATURES)}] * count * BATCH, BATCH)


def main():
    with torch.device("cuda"):
        model = Classifier()
    runner = Runner(
        model=model,
        work_dir="work",
        train_dataloader=batches(10),
        train_cfg={"by_epoch": True, "max_epochs": 2},
        optim_wrapper={"type": "AmpOptimWrapper", "optimizer": {"type": "AdamW"}},
        val_dataloader=batches(3),
        val_cfg={},
        val_evaluator=[MeanLoss()],
        default_hooks={"checkpoint": None},
        log_level="WARNING",
    )
    runner.train()
    print(f"{runner.iter} steps")


if __name__ == "__main__":
    main()
