# BoFiCap with a closed vocabulary, sized for a CPU. It trains its teacher first, and starts from the teacher's weights.
backbone: google/siglip-base-patch16-224
teacher: transformer-small
start_from: teacher
model:
  type: boficap
  grid_size: 4
  max_words: 16
  hidden_size: 256
  intermediate_size: 1024
  num_attention_heads: 4
  encoder_layers: 1
  decoder_layers: 3
  dropout: 0.0
  feature_dropout: 0.1
min_word_count: 5
stages:
  distill:
    teacher_captions: 7
    human_passes: 2
    captions_per_image: 1
    epochs: 2
    min_steps: 200
    batch_size: 96
    learning_rate: 1.0e-3
    warmup_steps: 100
    weight_decay: 0.05
  scst:
    objective: scst
    epochs: 3
    batch_size: 32
    learning_rate: 5.0e-5
    warmup_steps: 30
    fault_penalty: 0.5
    novelty_penalty: 0.05
  polish:
    objective: scst
    always_kept: true
    epochs: 1
    batch_size: 32
    learning_rate: 4.0e-5
    warmup_steps: 20
    fault_penalty: 0.5
    slip_penalty: 0.8
    novelty_penalty: 0.05
