# Lu et al. (2023), table 3: DINO with the hybrid backbone and AdamW on UAVDT.
# Split: the official one by sequence. The paper's own split of 8,000 frames is not published, so scores differ.
# Add --backbone with the output of simmim-fair1m.yaml.
model: dino-hybrid
size: {height: 448, width: 448}
num_train_epochs: 50
optim: adamw_torch
lr_scheduler_type: constant
lr_drop_at: 0.8  # after 40 epochs
warmup_steps: 0
learning_rate: 1.0e-4
backbone_learning_rate: 1.0e-5
weight_decay: 1.0e-4
max_grad_norm: 0.1
per_device_train_batch_size: 16
flip_probability: 0.5
ema_decay: 0
eval_split: test
eval_strategy: "no"  # the test split must not pick the model
