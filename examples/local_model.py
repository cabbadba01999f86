"""Runs a small model in this process, monitored by vqmon. It needs no GPU and no key.

    pip install vqmon torch transformers
    python examples/local_model.py "Why is the sky blue?"
    vqmon report

The first run downloads the model (about 270 MB) from Hugging Face.
"""

import argparse
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import vqmon

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["What is the capital of Portugal?", "Name three primary colours."]


class Assistant:
    def __init__(self, max_new_tokens: int) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
        self.model: Any = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        self.model.to(self.device)
        self.max_new_tokens = max_new_tokens

    # With a pool, vqmon measures the energy of the GPUs that this process uses.
    @vqmon.monitor(app="local-model", model=MODEL, provider="local", pool="local")
    def answer(self, question: str) -> str:
        prompt = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": question}],
            add_generation_prompt=True,
            return_dict=True,
            return_tensors="pt",
        ).to(self.device)
        tokens = self.model.generate(**prompt, max_new_tokens=self.max_new_tokens, do_sample=False)
        asked = prompt["input_ids"].shape[1]
        written = tokens[0, asked:]
        # transformers returns bare token ids, so the counts are ours to report.
        vqmon.record(
            input_tokens=asked,
            output_tokens=len(written),
            finish_reason="stop" if written[-1] == self.tokenizer.eos_token_id else "length",
        )
        return str(self.tokenizer.decode(written, skip_special_tokens=True))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("questions", nargs="*", default=QUESTIONS)
    parser.add_argument("--max-new-tokens", type=int, default=64)
    options = parser.parse_args()
    assistant = Assistant(options.max_new_tokens)
    for question in options.questions:
        print(f"> {question}\n{assistant.answer(question)}\n")


if __name__ == "__main__":
    main()
