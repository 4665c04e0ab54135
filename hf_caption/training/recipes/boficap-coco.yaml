# BoFiCap as in the paper: COCO, the Karpathy split, and bottom-up features given with --features.
teacher: transformer-coco
parser: benepar
model:
  type: boficap
  reveal_rate: 0.0
  length_hint_rate: 0.0
min_word_count: 6
min_vocabulary: 0
precision: fp32
stages:
  distill:
    teacher_captions: 5
    blend: false
    human_passes: 0
    captions_per_image: 1
    epochs: 15
    batch_size: 50
    schedule: noam
    learning_rate: 3.125e-4
    warmup_steps: 20000
  scst:
    objective: scst
    epochs: 25
    batch_size: 10
    schedule: constant
    learning_rate: 5.0e-6
