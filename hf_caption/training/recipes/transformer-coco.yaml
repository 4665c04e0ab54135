# The autoregressive teacher (AIC) as in the paper: COCO, the Karpathy split, and bottom-up features.
model:
  type: caption_transformer
generation:
  num_beams: 3
min_word_count: 6
min_vocabulary: 0
precision: fp32
stages:
  human:
    epochs: 15
    batch_size: 10
    schedule: noam
    learning_rate: 3.125e-4
    warmup_steps: 20000
  scst:
    objective: scst
    epochs: 25
    batch_size: 10
    schedule: constant
    learning_rate: 5.0e-6
