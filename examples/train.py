"""An ordinary training script, slower than it need be. It knows nothing of cutrace."""

import argparse
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

BATCH, LENGTH, WIDTH, VOCABULARY = 32, 256, 1024, 8192


class Documents(Dataset):
    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> torch.Tensor:
        time.sleep(0.004)  # stands for a read from network storage
        return torch.randint(VOCABULARY, (LENGTH + 1,))


class LanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, batch_first=True)
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.TransformerEncoder(layer, 8)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH, tokens.device)
        hidden = self.embed(tokens)
        hidden = self.layers(hidden, mask, is_causal=True)
        return self.head(hidden)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--workers", type=int, default=0, help="processes that load data")
    args = parser.parse_args()

    with torch.device("cuda"):
        model = LanguageModel()
    optimizer = torch.optim.AdamW(model.parameters())
    data = Documents(BATCH * args.steps)
    loader = DataLoader(data, BATCH, num_workers=args.workers, pin_memory=True)

    for batch in loader:
        tokens = batch.cuda(non_blocking=True)
        logits = model(tokens[:, :-1])
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        last_loss = loss.item()
    print(f"trained for {args.steps} steps; the loss is {last_loss:.3f}")


if __name__ == "__main__":
    main()
