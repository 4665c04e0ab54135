# VISCON-Base, sized for a CPU. With one layer and no attention, it can afford twice the width of the others.
backbone: microsoft/resnet-50
model:
  type: viscon
  attention: null
  decoder_layers: 1
  grid_size: 4
  max_words: 25
  hidden_size: 512
  dropout: 0.3
  feature_dropout: 0.3
  label_smoothing: 0.1
generation:
  num_beams: 3
  length_penalty: 0.5
stages:
  human:
    epochs: 6
    min_steps: 300
    batch_size: 32
    learning_rate: 1.5e-3
    warmup_steps: 100
    weight_decay: 0.05
