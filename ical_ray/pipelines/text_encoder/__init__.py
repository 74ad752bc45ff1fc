"""Pretrained text encoders of Hugging Face, named as `hf:NAME`."""
