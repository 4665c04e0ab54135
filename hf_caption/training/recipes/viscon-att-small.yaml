# VISCON-Att, sized for a CPU. It overfits sooner than Base, so it is regularised more, and trains for longer.
backbone: microsoft/resnet-50
model:
  type: viscon
  attention: dot
  decoder_layers: 2
  grid_size: 4
  max_words: 25
  hidden_size: 256
  dropout: 0.3
  feature_dropout: 0.6
  label_smoothing: 0.1
generation:
  num_beams: 3
  length_penalty: 0.5
stages:
  human:
    epochs: 10
    min_steps: 300
    batch_size: 32
    learning_rate: 2.0e-3
    warmup_steps: 100
    weight_decay: 1.0
