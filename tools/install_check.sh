#!/usr/bin/env bash
# Installs the last commit into two empty environments, from a wheel and from its git URL, with all dependencies.
# Each must then fit, predict and serve the labelling page, outside the checkout. Downloads PyTorch and DINOv2-S.
set -euo pipefail
url="git+file://$(cd "$(dirname "$0")/.." && pwd)"
folder=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$folder"' EXIT
cd "$folder"
export HIERMATCH_CACHE="$folder/cache"
small=(--backbone timm/vit_small_patch14_dinov2 --image-size 56)

for way in wheel git; do
    "${PYTHON:-python3}" -m venv "$way"
    bin="$folder/$way/bin"
    if [ "$way" = wheel ]; then
        "$bin/pip" wheel --quiet --no-deps --wheel-dir dist "$url"
        "$bin/pip" install --quiet --no-compile dist/*.whl
    else
        "$bin/pip" install --quiet --no-compile "$url"
    fi
    "$bin/python" - <<'END'
from pathlib import Path
from PIL import Image

for name, colour in {"warm/red": "red", "warm/yellow": "yellow", "cold/blue": "blue"}.items():
    Path("photos", name).mkdir(parents=True, exist_ok=True)
    for number in range(10):
        noise = Image.effect_noise((64, 64), 60).convert("RGB")
        Image.blend(Image.new("RGB", (64, 64), colour), noise, 0.2).save(f"photos/{name}/{number}.png")
END
    "$bin/hiermatch" fit photos --out "$way/model" "${small[@]}"
    "$bin/hiermatch" predict "$way/model" photos/cold --out "$way/found.csv"
    [ "$(grep -c ',cold,[0-9.]*,blue,' "$way/found.csv")" = 10 ]

    coproc "$bin/hiermatch" label photos --out "$way/new.csv" --no-browser "${small[@]}"
    read -r _ _ address <&"${COPROC[0]}"
    "$bin/python" - "$address" <<'END'
import sys
from urllib.request import ProxyHandler, build_opener

for path, start in {"": b"<!doctype", "main.js": b"", "photos/0/small": b"\xff\xd8"}.items():
    content = build_opener(ProxyHandler({})).open(sys.argv[1] + path, timeout=60).read()
    assert content and content.lower().startswith(start), path
END
    kill "$COPROC_PID"
    wait "$COPROC_PID" || true
    echo "From the $way, $("$bin/hiermatch" --version) fits, predicts and serves the page."
    rm -rf "$way"
done
