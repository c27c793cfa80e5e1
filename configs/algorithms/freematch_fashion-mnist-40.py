_base_ = "fixmatch_fashion-mnist-40.py"

model = dict(algorithm=dict(type="FreeMatch"))
