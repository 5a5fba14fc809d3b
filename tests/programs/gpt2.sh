#!/usr/bin/env bash
# The example learns a line by heart, resumes to the same bits, tokenizes as GPT-2 does, and names each bad input.
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/expect.sh"
export OMP_NUM_THREADS=1

# A line has 16 bytes and the context 13, so the model cannot learn it by position.
for _ in {1..20}; do echo 'añb €c 😀d'; done >text
tiny=(--text text --layers 1 --heads 2 --width 16 --context 13 --batch 4 --lr 0.02)

# ---- Training, and generating past the context ----

expect 0 '^saved step 120 in model$' train "${tiny[@]}" --output model --steps 120 --dropout 0
lines=$'añb €c 😀d\nañb €c 😀d\nañb €c'
for way in --dtype=float32 --dtype=bfloat16 --int8 --top-k=1 --top-p=0.1 --temperature=0.01; do
    expect 0 '' generate model --prompt añ --tokens 38 "$way"
    printf %s "$lines" | cmp - output
done
expect 0 '^añb �$' generate model --prompt añb --tokens 3
expect 0 '^added$' generate model --prompt added --tokens 0
expect 0 '.' generate model --tokens 3
expect 0 '^perplexity 1\.[0-9]+ over 319 tokens$' evaluate model --text text
expect 0 '^perplexity 1\.[0-9]+ over 319 tokens$' evaluate model --text text --int8
echo 'other words' >unseen
expect 0 '^perplexity [0-9]{3,}\.' evaluate model --text unseen
mv output exact
expect 0 '^perplexity [0-9]{3,}\.' evaluate model --text unseen --int8
[[ $(<output) != "$(<exact)" ]]
expect 1 'evaluate needs --text' evaluate model
printf a >letter
expect 1 'letter needs at least two tokens' evaluate model --text letter

draw() {
    "$program" generate model --prompt a --tokens 20 --temperature 9 --seed "$1" | cksum
}
first=$(draw 1)
[[ $first == "$(draw 1)" && $first != "$(draw 2)" ]]

expect 0 '^saved step 1 ' train model --text text --output tuned --steps 1 --autocast bfloat16
grep --quiet '^step 1/1  loss 0\.' output
expect 0 '^saved step 1 ' train model --scratch --text text --output anew --steps 1 --width 8
grep --quiet '^step 1/1  loss 5\.' output

# ---- Resuming, with dropout and shuffling, from the middle of the second epoch ----

same_run() {
    cmp "$1/checkpoint.safetensors" "$2/checkpoint.safetensors"
    cmp "$1/model.safetensors" "$2/model.safetensors"
}

for precision in float16 float32; do
    rm -rf whole paused
    run=(train "${tiny[@]}" --steps 12 --autocast "$precision")
    expect 0 '^saved step 12 ' "${run[@]}" --output whole
    expect 0 '^saved step 7 ' "${run[@]}" --output paused --pause-at 7 --resume
    # A save that finds no room leaves the last checkpoint.
    (trap '' XFSZ && ulimit -f 8 && expect 1 'checkpoint.safetensors.*too large' "${run[@]}" --output paused --resume)
    expect 0 '^saved step 12 ' "${run[@]}" --output paused --resume
    grep --quiet '^resuming after step 7$' output
    same_run whole paused
done

# This run is too long to end by itself. Its output stays open, so nothing but the kill stops it.
endless=(train "${tiny[@]}" --steps 1000000 --warmup 2)
mkfifo progress
"$program" "${endless[@]}" --output killed --save-every 1 >progress &
exec 3<progress
grep --quiet '^saved step 2 ' <&3
kill -KILL $!
wait $! 2>/dev/null || [[ $? == 137 ]]
expect 0 '^saved step' "${endless[@]}" --output killed --resume --pause-at 1
later=$(($(sed --quiet 's/^resuming after step //p' output) + 3))
expect 0 "^saved step $later " "${endless[@]}" --output killed --resume --pause-at "$later"
expect 0 "^saved step $later " "${endless[@]}" --output unbroken --pause-at "$later"
same_run unbroken killed

expect 1 'whole holds a checkpoint: add --resume' "${run[@]}" --output whole
for change in lr=0.5 autocast=float16 width=8 batch=2; do
    expect 1 "another --${change%=*}$" "${run[@]}" --output whole --resume "--$change"
done
sed 's/a/b/' text >other
expect 1 'another --text' "${run[@]}" --output whole --resume --text other
rm tuned/checkpoint.safetensors
expect 1 'tuned holds another model' "${run[@]}" --output tuned --resume
expect 1 'not finite' train "${tiny[@]}" --output diverged --steps 12 --lr 1e9
[[ ! -e diverged/checkpoint.safetensors ]]

# ---- The tokenizer ----

tokens() {
    expect 0 '' tokenize small "${@:2}"
    [[ $(xargs <output) == "$1" ]] || { echo "with '${*:2}', expected $1, but got $(xargs <output)" && exit 1; }
}

mkdir small
echo '{"a": 0, "b": 1, "Ġ": 2, "Ċ": 3, "ab": 4, "aa": 5, "Ġa": 6, "ĠĠ": 7, "aaaa": 8, "<|endoftext|>": 9}' >small/vocab.json
printf '\xEF\xBB\xBF#version: 0.2\r\na b\r\na a\r\nĠ a\r\nĠ Ġ\r\naa aa\r\n' >small/merges.txt
echo '{"[]": 10, "[][]": 11}' >small/added_tokens.json
tokens '0 4' --prompt aab
tokens '8 5 0' --prompt aaaaaaa
tokens '1 7 6 7' --prompt 'b   a  '
tokens '0 2 9 11 10 0' --prompt 'a <|endoftext|>[][][]a'
printf '\xEF\xBB\xBFab\r\nb' >windows
tokens '4 3 1' --text windows
head --bytes 400001 /dev/zero | tr '\0' a >long
expect 0 '^0$' tokenize small --text long
[[ $(grep --count '^8$' output) == 100000 ]]

expect 1 'the prompt, line 1: byte 0x63 has no token' tokenize small --prompt abc
expect 1 'the prompt, line 2: byte 0xE9 is not valid UTF-8' generate model --prompt $'one\ncaf\xE9'
echo 'b b' >>small/merges.txt
expect 1 'small/merges.txt: the merge "b b" ' tokenize small
echo '{"a": -1}' >small/vocab.json
expect 1 'small/vocab.json: "a" must be' tokenize small

# usage: single_file PRE_TOKENIZER ADDED_TOKEN, each some members of that object in tokenizer.json.
single_file() {
    echo "{\"model\": {\"vocab\": {\"a\": 0, \"b\": 1, \"ab\": 2, \"abb\": 3}, \"merges\": [\"a b\", [\"ab\", \"b\"]]},
           \"pre_tokenizer\": {\"type\": \"ByteLevel\", $1}, \"added_tokens\": [{\"id\": 4, $2}]}" >small/tokenizer.json
}

rm small/*
single_file '"add_prefix_space": false' '"content": "<>"'
tokens '3 4 2 0' --prompt 'abb<>aba'
single_file '"add_prefix_space": true' '"content": "<>"'
expect 1 'small/tokenizer.json: .* add_prefix_space' tokenize small
single_file '"use_regex": true' '"content": "<>", "lstrip": true'
expect 1 '"<>" has lstrip' tokenize small
single_file '"use_regex": true' "\"content\": \"$(head --bytes 256 long)\""
expect 1 'added token has more than 255 bytes' tokenize small
echo '{}' >small/tokenizer.json
expect 1 'must have a vocab and merges' tokenize small

# ---- Bad folders and options ----

# usage: expect_refusal PATTERN MEMBER, which is added to the configuration and overrules an earlier one.
expect_refusal() {
    rm -rf bad
    cp -r model bad
    sed --in-place "\$s/}/, $2}/" bad/config.json
    expect 1 "$1" generate bad --prompt añ
}

expect_refusal 'config.json, line [0-9]+: ' 'oops'
expect_refusal 'model_type is "llama"' '"model_type": "llama"'
expect_refusal 'activation_function "wavy" is not supported' '"activation_function": "wavy"'
expect_refusal 'add_cross_attention is not supported' '"add_cross_attention": true'
expect_refusal 'pruned_heads is not supported' '"pruned_heads": {"0": [1]}'
expect_refusal 'n_head must be a whole number' '"n_head": 0'
expect_refusal 'multiple of n_head = 3' '"n_head": 3'
expect_refusal 'attn_pdrop must be a number' '"attn_pdrop": 2'
expect_refusal 'scale_attn_weights must be true or false' '"scale_attn_weights": "no"'
expect_refusal 'token 195, but the vocab_size' '"vocab_size": 100'
expect_refusal 'missing.*transformer.h.1.ln_1.weight' '"num_hidden_layers": 2'
expect_refusal 'missing.*lm_head.weight' '"tie_word_embeddings": false'
expect_refusal 'transformer.wpe.weight' '"n_positions": 99, "bos_token_id": null'
expect 1 'empty prompt needs a bos_token_id' generate bad
truncate --size -1 bad/model.safetensors
expect 1 'bad.*model.safetensors.*cut short' generate bad --prompt a

expect 1 'cannot read nowhere/vocab.json' generate nowhere
expect 1 "expected a model's folder" generate
expect 1 'tokens takes a whole number' generate model --tokens 2x
expect 1 'top-p takes a number from 0 to 1' generate model --top-p nan
expect 1 'dtype takes float32' generate model --dtype int8
expect 1 'abacus' generate model --device abacus
expect 1 'unexpected argument "more"' generate model more
expect 1 'gpt2 tokenize' generate model --steps 1
expect 1 'needs --text FILE and --output' train --text text
expect 1 'need --scratch' train model --text text --output new --layers 2
expect 1 "more than the model's 13 positions" train model --text text --output new --context 14
expect 1 'text has 320 tokens, and needs more' train --text text --output new
expect 1 'cannot write to text: ' train "${tiny[@]}" --output text
expect 0 'device' train --help
[[ ! -e new ]]
