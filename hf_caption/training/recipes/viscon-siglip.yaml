# The bundled viscon: VISCON-Att over SigLIP, with SCST.
backbone: google/siglip-base-patch16-224
model:
  type: viscon
  attention: dot
  decoder_layers: 2
  grid_size: 4
  max_words: 16
  hidden_size: 256
  dropout: 0.1
  feature_dropout: 0.3
  label_smoothing: 0.1
generation:
  num_beams: 3
  length_penalty: 1.5
license: cc-by-nc-4.0
stages:
  human:
    epochs: 4
    min_steps: 300
    batch_size: 32
    learning_rate: 2.0e-3
    warmup_steps: 100
    weight_decay: 0.05
  scst:
    objective: scst
    epochs: 1
    batch_size: 32
    learning_rate: 5.0e-5
    warmup_steps: 30
    fault_penalty: 0.5
