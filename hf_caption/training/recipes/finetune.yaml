# For --from-model: a few hundred or thousand of your own pictures, in minutes on a CPU.
min_word_count: 2
stages:
  human:
    epochs: 4
    min_steps: 300
    batch_size: 16
    captions_per_image: 2
    learning_rate: 5.0e-4
    warmup_steps: 20
    weight_decay: 0.01
