# The autoregressive teacher of boficap-open: an open vocabulary, learned mostly from captions without photos.
backbone: google/siglip2-base-patch16-224
names: everyday
model:
  type: caption_transformer
  grid_size: 0
  max_words: 24
  hidden_size: 256
  intermediate_size: 1024
  num_attention_heads: 4
  encoder_layers: 1
  decoder_layers: 3
  dropout: 0.0
  feature_dropout: 0.1
generation:
  num_beams: 3
  length_penalty: 1.0
min_word_count: 45
min_vocabulary: 2500
refine_names: 0.2
held_out_classes: 100
photo_sources: [imagenet, caltech101, sports100, clothing, dreambooth, bsds500]
license: cc-by-nc-4.0
stages:
  language:
    human_passes: 3
    texts: 1.0
    swapped_texts: 0.25
    captions_per_image: 4
    epochs: 1
    batch_size: 32
    learning_rate: 1.3e-3
    warmup_steps: 200
    weight_decay: 0.05
  naming:
    always_kept: true
    human_passes: 1
    texts: 0.1
    swapped_texts: 0.05
    photo_passes: 2
    captions_per_image: 2
    epochs: 1
    batch_size: 48
    learning_rate: 3.0e-4
    warmup_steps: 20
    weight_decay: 0.05
  scst:
    objective: scst
    always_kept: true
    human_passes: 1
    texts: 0.2
    photo_passes: 1
    epochs: 1
    batch_size: 32
    learning_rate: 1.0e-4
    warmup_steps: 30
    fault_penalty: 0.5
    slip_penalty: 0.2
    novelty_penalty: 0.01
    invention_penalty: 0.3
  settle: # SCST names more, but leaves stock phrases such as "that is on top of", which cross-entropy takes out
    always_kept: true
    human_passes: 1
    texts: 0.25
    swapped_texts: 0.06
    photo_passes: 2
    captions_per_image: 3
    epochs: 1
    batch_size: 48
    learning_rate: 4.0e-4
    warmup_steps: 20
    weight_decay: 0.05
