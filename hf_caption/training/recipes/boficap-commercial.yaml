# An open vocabulary from only the sources that allow commercial use: COCO's and VizWiz's captions without their
# photos (CC BY 4.0), and the labelled photos of Caltech 101, DreamBooth (CC BY 4.0) and Clothing (CC0).
license: cc-by-4.0
backbone: google/siglip2-base-patch16-224
names: everyday
model:
  type: boficap
  grid_size: 0
  max_words: 24
  sa_inputs: reveal
  imitation: false
  reveal_rate: 0.15
  hidden_size: 256
  intermediate_size: 1024
  num_attention_heads: 4
  encoder_layers: 1
  decoder_layers: 3
  dropout: 0.0
  feature_dropout: 0.3
parser: chunks
min_word_count: 45
min_vocabulary: 2000
photo_sources: [caltech101, clothing, dreambooth]
stages:
  language:
    texts: 1.0
    swapped_texts: 0.3
    captions_per_image: 2
    epochs: 1
    batch_size: 48
    learning_rate: 1.2e-3
    warmup_steps: 100
    weight_decay: 0.05
  scst:
    objective: scst
    texts: 0.4
    swapped_texts: 0.1
    epochs: 1
    batch_size: 48
    learning_rate: 1.0e-4
    warmup_steps: 30
    fault_penalty: 0.5
    slip_penalty: 0.4
    novelty_penalty: 0.04
    invention_penalty: 0.3
