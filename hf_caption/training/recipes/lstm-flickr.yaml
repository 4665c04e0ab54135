# CNN+LSTM with the VISCON paper's settings, for Flickr8k or Flickr30k. The paper gives no width, rate or epochs.
backbone: microsoft/resnet-152
model:
  type: caption_lstm
  grid_size: 7
  max_words: 25
  hidden_size: 512
  dropout: 0.2
  feature_dropout: 0.2
  label_smoothing: 0.1
generation:
  num_beams: 3
min_word_count: 5
min_vocabulary: 0
precision: fp32
stages:
  human:
    epochs: 20
    patience: 4
    batch_size: 32
    learning_rate: 4.0e-4
    warmup_steps: 500
    weight_decay: 1.0e-4
    scheduled_sampling: 0.25
