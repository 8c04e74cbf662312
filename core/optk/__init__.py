"""Pretrain, fine-tune and evaluate GPT-1 and BERT from YAML recipes."""
