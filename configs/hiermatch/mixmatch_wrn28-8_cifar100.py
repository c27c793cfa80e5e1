_base_ = [
    "../_base_/datasets/cifar100.py",
    "../_base_/models/wrn28-8.py",
    "../_base_/schedules/mixmatch.py",
    "../_base_/default_runtime.py",
]

model = dict(algorithm=dict(type="MixMatch", temperature=0.5, alpha=0.75, num_views=2, lambda_u=150))

default_hooks = dict(
    checkpoint=dict(interval=4096, max_keep_ckpts=3),
    cpu_advice=dict(
        type="CpuAdviceHook",
        full_iters=_base_.train_cfg.max_iters,
        cpu_config="configs/hiermatch/mixmatch_convnet_cifar100-cpu.py",
    ),
)
