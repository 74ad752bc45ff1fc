"""Hypotheses-CNN-Pooling (Wei et al. 2016), the pipeline for multi-label images."""
