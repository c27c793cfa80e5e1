default_scope = "hiermatch_mm"
runner_type = "HierMatchRunner"

val_cfg = dict(type="StoppableValLoop")
test_cfg = dict(type="TestLoop")
val_evaluator = dict(type="HierarchicalAccuracy")
test_evaluator = dict(type="HierarchicalAccuracy", curve=True)

default_hooks = dict(
    logger=dict(type="LevelLoggerHook", interval=100),
    ema=dict(type="FusedEMAHook"),
    checkpoint=dict(type="SafeCheckpointHook", interval=1000),
)
visualizer = dict(type="Visualizer", vis_backends=[dict(type="LocalVisBackend")])

env_cfg = dict(dist_cfg=dict(timeout=1800))
randomness = dict(seed=0, deterministic=False)
log_level = "INFO"
load_from = None
resume = False
