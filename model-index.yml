Import:
- configs/hiermatch/metafile.yml
- configs/hiermatch_plus/metafile.yml
- configs/baselines/metafile.yml
- configs/algorithms/metafile.yml
