"""The Hugging Face Trainer at its fastest, logging each step's real tokens and seconds."""

import json
import sys
import time
from pathlib import Path

import torch
import transformers
from transformers.trainer_pt_utils import get_length_grouped_indices


def question_features(records, tokenizer, length):
    features = []
    for record in records:
        windows = tokenizer(
            record["question"],
            record["context"],
            truncation="only_second",
            max_length=length,
            stride=128,
            return_overflowing_tokens=True,
        )
        start = record["answers"]["answer_start"][0]
        ends = start, start + len(record["answers"]["text"][0]) - 1
        for number, ids in enumerate(windows["input_ids"]):
            span = [windows.char_to_token(number, at, sequence_index=1) for at in ends]
            first, last = (0, 0) if None in span else span
            inputs = {"input_ids": ids, "token_type_ids": windows["token_type_ids"][number]}
            features.append(inputs | {"start_positions": first, "end_positions": last})
    return features


def text_features(records, tokenizer, length):
    ids = tokenizer(records[0]["text"], add_special_tokens=False)["input_ids"]
    return [
        {"input_ids": [tokenizer.cls_token_id, *ids[at : at + length - 2], tokenizer.sep_token_id]}
        for at in range(0, len(ids), length - 2)
    ]


class TimedTrainer(transformers.Trainer):
    def _get_train_sampler(self, dataset=None):
        # group_by_length sorts 50 batches at a time on a real data set, but only a quarter of
        # a small one. Sorting all gives the Trainer the little padding of a real run.
        lengths = [len(feature["input_ids"]) for feature in self.train_dataset]
        return get_length_grouped_indices(lengths, self.args.train_batch_size, mega_batch_mult=50)

    def training_step(self, model, inputs, *rest):
        self.tokens = int(inputs["attention_mask"].sum())
        return super().training_step(model, inputs, *rest)


class StepLog(transformers.TrainerCallback):
    def __init__(self, trainer):
        self.trainer, self.last = trainer, time.perf_counter()

    def on_step_end(self, args, state, control, **_):
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        record = {"tokens": self.trainer.tokens, "seconds": time.perf_counter() - self.last}
        with Path(args.output_dir, "metrics.jsonl").open("a") as file:
            file.write(json.dumps(record) + "\n")
        self.last = time.perf_counter()


def main(task, name, data, batch_size, length, out):
    batch_size, gpu = int(batch_size), torch.cuda.is_available()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    records = [json.loads(line) for line in Path(data).read_text().splitlines()]
    if task == "squad":
        kind, prepare = transformers.AutoModelForQuestionAnswering, question_features
        collator = transformers.DataCollatorWithPadding(tokenizer)
    else:
        kind, prepare = transformers.AutoModelForMaskedLM, text_features
        collator = transformers.DataCollatorForLanguageModeling(tokenizer)
    arguments = transformers.TrainingArguments(
        out,
        num_train_epochs=2,
        per_device_train_batch_size=batch_size,
        learning_rate=3e-5,
        weight_decay=0.01,
        bf16=True,
        use_cpu=not gpu,
        optim="adamw_torch_fused",
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = TimedTrainer(
        kind.from_pretrained(name, attn_implementation="sdpa" if gpu else "eager"),
        arguments,
        collator,
        prepare(records, tokenizer, int(length)),
    )
    trainer.add_callback(StepLog(trainer))
    trainer.train()


if __name__ == "__main__":
    main(*sys.argv[1:])
