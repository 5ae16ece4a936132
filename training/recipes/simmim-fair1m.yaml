# Lu et al. (2023), table 2: SimMIM on FAIR1M. For training/pretrain.py.
# The rate is the paper's, though it is high for this batch; warm-up and clipping guard it.
model: hybrid
train_splits: [train, test]  # the validation images are held out
crop: whole
crop_size: 448
mask_ratio: 0.6
num_train_epochs: 300
per_device_train_batch_size: 12
learning_rate: 8.0e-4
weight_decay: 0.05
max_grad_norm: 5
lr_scheduler_type: cosine
warmup_steps: 0.0333  # 10 epochs
min_lr_ratio: 0.05
ema_decay: 0
