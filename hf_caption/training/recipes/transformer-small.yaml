# The autoregressive teacher of boficap-small, sized for a CPU.
backbone: google/siglip-base-patch16-224
model:
  type: caption_transformer
  grid_size: 4
  max_words: 16
  hidden_size: 256
  intermediate_size: 1024
  num_attention_heads: 4
  encoder_layers: 1
  decoder_layers: 3
  dropout: 0.1
  feature_dropout: 0.3
  label_smoothing: 0.1
generation:
  num_beams: 3
  length_penalty: 1.5
min_word_count: 5
stages:
  human:
    epochs: 7
    min_steps: 200
    batch_size: 32
    learning_rate: 1.2e-3
    warmup_steps: 200
    weight_decay: 0.1
  scst:
    objective: scst
    epochs: 3
    batch_size: 32
    learning_rate: 8.0e-5
    warmup_steps: 30
    fault_penalty: 0.5
    novelty_penalty: 0.02
  polish:
    objective: scst
    epochs: 2
    batch_size: 32
    learning_rate: 8.0e-5
    warmup_steps: 30
    fault_penalty: 0.5
    novelty_penalty: 0.02
