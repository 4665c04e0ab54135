# For --from-model: a few hundred or thousand of your own pictures, in minutes on a CPU.
min_word_count: 2
stages:
  human:
    keeps_last: true # a few validation photos would often choose an epoch that has not learned the new words
    epochs: 4
    min_steps: 100
    batch_size: 16
    captions_per_image: 2
    learning_rate: 5.0e-4
    warmup_steps: 20
    weight_decay: 0.01
    rehearsal: 0.5
  polish: # parallel decoding stutters after human captions alone
    objective: scst
    always_kept: true
    epochs: 1
    min_steps: 100
    batch_size: 16
    learning_rate: 5.0e-5
    warmup_steps: 10
    fault_penalty: 1.0
    rehearsal: 0.5
    slip_penalty: 0.5
