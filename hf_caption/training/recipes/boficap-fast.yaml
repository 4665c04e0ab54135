# A closed vocabulary on fewer patches, taught on the int8 features that it will get. See also boficap-open-fast.
backbone: google/siglip-base-patch16-224
image_size: 176
backend: onnx
teacher: transformer
start_from: boficap
model:
  type: boficap
  kept_patches: [121, 121, 121, 121, 68, 68, 68, 68, 36]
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
finetune_with: finetune
stages:
  distill:
    teacher_captions: 3
    human_passes: 1
    captions_per_image: 1
    epochs: 1
    min_steps: 200
    batch_size: 96
    learning_rate: 2.0e-4
    warmup_steps: 20
    weight_decay: 0.05
  scst:
    objective: scst
    always_kept: true
    epochs: 1
    batch_size: 32
    learning_rate: 5.0e-5
    warmup_steps: 20
    fault_penalty: 0.5
    slip_penalty: 0.5
    novelty_penalty: 0.05
