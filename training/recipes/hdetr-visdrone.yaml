# Feng et al. (2024): H-DETR on VisDrone. Trained on train and scored on val.
# The paper gives no batch size; it ran on two GPUs.
model: hdetr
size: {shortest_edge: 800, longest_edge: 1333}
num_train_epochs: 24
lr_scheduler_type: constant
lr_drop_at: 0.8333  # after 20 epochs
warmup_steps: 0
learning_rate: 2.0e-4
backbone_learning_rate: 1.0e-5
weight_decay: 1.0e-4
max_grad_norm: 0.1
per_device_train_batch_size: 2
denoising_noise: adversarial
ema_decay: 0
