backbone: backbone
model:
  type: boficap
  grid_size: 2
  feature_dropout: 0.1
  hidden_size: 8
  intermediate_size: 8
  num_attention_heads: 2
  encoder_layers: 1
  decoder_layers: 1
parser: chunks
precision: fp32
stages:
  human:
    epochs: 2
    batch_size: 2
    captions_per_image: 2
    learning_rate: 0.005
checkpoint_minutes: 0
