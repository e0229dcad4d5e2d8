#!/usr/bin/env bash
# Usage: benchmarks/studies.sh DATA_DIRECTORY WORK_DIRECTORY STUDY...
# Runs or resumes each `intone compare` study in WORK_DIRECTORY, and copies its tables to results/.
set -euo pipefail
corpora_directory=$1/corpora
folds_directory=$1/folds
noise_directory=$1/noise
work_directory=$2
shift 2
# Make glibc retain freed memory, so that training steps do not page-fault on every allocation.
export MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=2000000000

aromi_options=("$corpora_directory"/{emodb,ravdess,mesd,nemo,banglaser/labels.csv} --seeds 3
    --labels anger,disgust,fear,joy,neutral,sadness,surprise
    --recipe=aromi:pooling.kind=statistics:name=statistics "--recipe=aromi:name=multi-head 32"
    --recipe=aromi:pooling.kind=self-attention:name=self-attention
    "--recipe=aromi:pooling.kind=double-multi-head:name=double-multi-head 32")

# RAVDESS and fold 1 of crema-d-speakers are the bundled models' test sets, so the studies that
# select a method exclude them.
selection_options=("$corpora_directory"/{crema-d,emodb,mesd,jl-corpus,nemo}
    --labels anger,disgust,fear,joy,neutral,sadness
    --where "speaker!=$(seq -s, -f crema-d/%g 1001 5 1091)" --trim
    --set={margin_seconds=0,training.max_steps=600})

# The bundled models' encoder blocks. The linear probe does not depend on pooling, so it is disabled.
pooling_options=("${selection_options[@]}" --seeds 3
    --set={encoder.blocks=4\,5\,6,classifier.probe=false,training.balance=classes-and-corpora}
    --recipe=default:pooling.kind={statistics:name=statistics,self-attention:name=self-attention})
for pooling_kind in multi-head double-multi-head; do
    for head_count in 4 8 16 32 64; do
        width=256
        # Double multi-head pooling outputs width / head_count values; keep that at 32 or more.
        if [[ $pooling_kind == double-* ]] && ((head_count > 8)); then
            width=$((32 * head_count))
        fi
        overrides=pooling.kind=$pooling_kind:pooling.heads=$head_count:encoder.projection=$width
        pooling_options+=("--recipe=default:$overrides:name=$pooling_kind $head_count")
    done
done

cross_corpus_options=("${selection_options[@]}" --protocol corpora
    --set={encoder.name=openai/whisper-base,encoder.blocks=2\,3,encoder.padding_keys=false})
balanced_recipe=--recipe=default:training.balance=classes-and-corpora:classifier.probe_strength=4
speaker_augmentation=$(printf :augmentation.%s {speed_chance=0.4,pitch_chance=0.7,formant_chance=0.7})
channel_augmentation=$(printf :augmentation.%s \
    {reverb_chance=0.25,microphone_chance=0.6,noise_chance=0.6,noise_snr_db=0\,30} \
    {noise_folder="$noise_directory",noise_files='[123]-*',telephone_chance=0.25} \
    {codec_chance=0.1,mask_chance=0.2})

# The papers' proposals, on networks and a schedule that one core trains in half a minute.
proposal_options=(--folds 2 --seeds 3
    --set=training.{schedule=cosine,warmup_steps=30,max_steps=300,keep=last,min_epoch_steps=100})
small_vgg=--recipe=aromi:encoder.channels=8:training.batch_size=32:training.rate=1e-3
small_transformer=--recipe=nediyanchath:encoder.layers=2:training.crop_seconds=3
conditioning_overrides="encoder.speaker_conditioning=true:name=speaker conditioning"

# The `name=` values are the row keys of the tables in results/.
for study in "$@"; do
    case $study in
    aromi-random)
        # Requires a GPU. Each corpus has a different language, so `corpus` is the language label.
        options=("${aromi_options[@]}" --protocol random --recipe={gmm,ivector-cosine,ivector-plda}
            "--recipe=aromi-language:tasks.second=corpus:tasks.main_weight=0.9:name=language 0.9") ;;
    aromi-quarter-speakers)
        # Four times the learning rate, because Adam's optimum tends to rise as the width falls.
        options=("${aromi_options[@]}" --folds 2 --recipe=ivector-plda
            --set={encoder.channels=32,training.rate=4e-4,training.schedule=plateau}) ;;
    poolings-inside)
        options=("${pooling_options[@]}" --folds 3) ;;
    poolings-across)
        options=("${pooling_options[@]}" --protocol corpora) ;;
    nediyanchath)
        # Clear the fold numbers 4 and 5, so that those speakers are used only for training.
        mkdir -p "$work_directory"
        folds_file=$work_directory/crema-d-speakers-1-to-3.csv
        sed -E 's/,[45]\b/,/' "$folds_directory/crema-d-speakers.csv" >"$folds_file"
        options=("$corpora_directory/crema-d" --labels anger,joy,neutral,sadness
            --folds "$folds_file" --seeds 3
            --set training.schedule=cosine --set training.max_steps=2000 --baseline "with position"
            "--recipe=nediyanchath:encoder.position_embedding=false:tasks.second=:name=attention"
            "--recipe=nediyanchath:tasks.second=:name=with position"
            "--recipe=nediyanchath:name=with position and gender") ;;
    proposals-vgg)
        options=("$corpora_directory/emodb" "${proposal_options[@]}" "$small_vgg:name=baseline"
            "$small_vgg:tasks.second=gender,speaker:tasks.second_weights=0.5,0.5:tasks.main_weight=0.7:name=auxiliary tasks"
            "$small_vgg:encoder.prosody=true:name=prosody"
            "$small_vgg:$conditioning_overrides"
            "$small_vgg:pooling.attention_dropout=0.1:name=attention dropout") ;;
    proposals-transformer)
        options=("$corpora_directory/emodb" "${proposal_options[@]}" "$small_transformer:name=baseline"
            "$small_transformer:tasks.second=gender,speaker:name=auxiliary tasks"
            "$small_transformer:encoder.prosody=true:name=prosody"
            "$small_transformer:$conditioning_overrides"
            "$small_transformer:encoder.attention_dropout=0.1:encoder.attention_output_dropout=0:name=attention dropout") ;;
    unseen)
        options=("${cross_corpus_options[@]}"
            "--recipe=default:classifier.probe_strength=1:name=plain"
            "$balanced_recipe:name=even corpora, stiffer probe"
            "$balanced_recipe:classifier.probe=false:name=with no probe"
            "$balanced_recipe:tasks.second=speaker:tasks.main_weight=0.7:name=with speaker as a second task"
            "$balanced_recipe:tasks.soft_labels=true:name=with listeners' votes"
            "$balanced_recipe$speaker_augmentation:name=with other voices"
            "$balanced_recipe$channel_augmentation:name=with noise, rooms and lines"
            "$balanced_recipe:encoder.prosody=true:name=with prosody") ;;
    *)
        echo "unknown study: $study" >&2
        exit 2 ;;
    esac
    # An interrupted study saves its completed runs in results/, so that any machine can resume it.
    results_directory=$(realpath "$(dirname "$0")/../results")/$study
    study_directory=$work_directory/$study
    mkdir -p "$results_directory" "$study_directory"
    if [[ -d $results_directory/runs ]]; then
        cp -R "$results_directory/runs" "$study_directory"
    fi
    if intone compare "${options[@]}" --out "$study_directory"; then
        cp "$study_directory"/{results,runs}.csv "$results_directory"
        rm -rf "$results_directory/runs"
    else
        cd "$study_directory"
        find runs -name run.json -o -name outputs.npz | xargs -r cp --parents -t "$results_directory"
        exit 1
    fi
done
