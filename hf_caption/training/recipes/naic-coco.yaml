# The vanilla non-autoregressive baseline (NAIC), with the settings of boficap-coco.
teacher: transformer-coco
model:
  type: caption_naic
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
