#!/usr/bin/env bash
# The papers' main ablations at equal time budgets. Meant for a GPU: on a CPU the differences are noise.
# usage: benchmarks/paper_ablations.sh DATA OUT MINUTES [flags for every run, such as --bf16]
# BACKBONE, DINO and HDETR name other sizes.
set -euo pipefail
data=$1 out=$2 minutes=$3
shift 3
common=(--data "$data" --max_minutes "$minutes" --save_strategy no "$@")
dino=(train "${common[@]}" --model "${DINO:-dino-hybrid}" --eval_strategy no)
hdetr=(train "${common[@]}" --model "${HDETR:-hdetr}" --eval_strategy no)

uavdetr pretrain "${common[@]}" --model "${BACKBONE:-hybrid}" --output_dir "$out/simmim"
uavdetr "${dino[@]}" --optim adabelief --backbone "$out/simmim" --output_dir "$out/dino-pretrained-adabelief"
uavdetr "${dino[@]}" --optim adabelief --output_dir "$out/dino-random-adabelief"
uavdetr "${dino[@]}" --optim adamw_torch --backbone "$out/simmim" --output_dir "$out/dino-pretrained-adamw"
uavdetr "${hdetr[@]}" --output_dir "$out/hdetr-filter-on"
uavdetr "${hdetr[@]}" --model_options '{"query_filter_iou": null}' --output_dir "$out/hdetr-filter-off"

echo "AP, coco protocol:"
cd "$out" && grep -m1 '"ap"' dino-*/metrics.json hdetr-*/metrics.json
