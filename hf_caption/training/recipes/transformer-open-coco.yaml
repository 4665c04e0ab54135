# The teacher of boficap-open-coco. Its --texts are the training captions, in which it swaps the subjects.
backbone: google/siglip2-base-patch16-224
names: everyday
model:
  type: caption_transformer
  grid_size: 0
  max_words: 24
  encoder_layers: 2
  feature_dropout: 0.1
generation:
  num_beams: 3
  length_penalty: 1.0
min_word_count: 45
min_vocabulary: 2500
stages:
  language:
    swapped_texts: 0.25
    epochs: 12
    patience: 3
    batch_size: 64
    learning_rate: 4.0e-4
    warmup_steps: 2000
    weight_decay: 0.05
  scst:
    objective: scst
    epochs: 4
    batch_size: 64
    learning_rate: 2.0e-5
    warmup_steps: 200
    novelty_penalty: 0.01
