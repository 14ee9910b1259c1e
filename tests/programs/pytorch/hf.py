"""A model the size of distilgpt2, from Hugging Face. hf.py [train] [trainer] [gen]"""

import sys

import torch
import transformers

STEPS, TOKENS = 10, 40


def train(model, tokens):
    optimizer = torch.optim.AdamW(model.parameters())
    model.train()
    for _ in range(STEPS):
        batch = tokens.cuda()
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = model(input_ids=batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print(f"{STEPS} steps")


def train_with_trainer(model, tokens):
    arguments = transformers.TrainingArguments(
        "trainer", max_steps=STEPS, bf16=True, save_strategy="no", report_to=[], disable_tqdm=True
    )
    data = [{"input_ids": row, "labels": row} for row in tokens] * STEPS
    result = transformers.Trainer(model, arguments, train_dataset=data).train()
    print(f"{result.global_step} steps")


class Enough(Exception):
    pass


class TokenLimit:
    """A streamer that ends generation, whose own test is made on the GPU and so not simulated."""

    def __init__(self):
        self.count = -1  # the prompt comes first

    def put(self, tokens):
        self.count += 1
        if self.count == TOKENS:
            raise Enough


def generate(model, prompt):
    model.eval()
    limit = TokenLimit()
    try:
        model.generate(prompt.cuda(), max_new_tokens=64, streamer=limit, pad_token_id=0)
    except Enough:
        print(f"{limit.count} tokens")


def main():
    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6))
    tokens = torch.ones(8, 256, dtype=torch.long)
    if "train" in sys.argv:
        train(model, tokens)
    if "trainer" in sys.argv:
        train_with_trainer(model, tokens)
    if "gen" in sys.argv:
        generate(model, tokens[:1, :16])


if __name__ == "__main__":
    main()
