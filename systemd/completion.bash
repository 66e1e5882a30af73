# Completion for devmux's programs. Verbs and options are read from their --help.
# shellcheck shell=bash

_devmux() {
    local program=$1 cur=$2 prev=$3 verbs verb='' word help words i
    COMPREPLY=()
    for ((i = 1; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            _command_offset $((i + 1))
            return
        fi
    done
    # Bash cuts a word at each colon, and a device's id has one.
    _get_comp_words_by_ref -n : cur prev

    help=$("$program" --help 2>/dev/null)
    verbs=$(sed -nE '/^Verbs:/,/^$/s/^  ([a-z]+( [a-z]+)?).*/\1/p' <<<"$help")
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $'\n'$verbs$'\n' != *$'\n'"${verb:+$verb }$word"[$' \n']* ]] || verb=${verb:+$verb }$word
    done
    words=$(sed -nE "s/^${verb:+$verb }([a-z]+).*/\\1/p" <<<"$verbs")
    if [[ $verb && ! $words ]]; then
        # shellcheck disable=SC2086 # a verb may be two words
        help=$("$program" $verb --help 2>/dev/null)
    fi

    # What the help calls the option's value, or else the verb's operands.
    local wanted=''
    [[ $prev != -* ]] || wanted=$(awk -v option="$prev" '/^  -/ {
        sub(/^  /, ""); sub(/  .*/, ""); count = split($0, term, /,? /)
        for (i = 1; i < count; i++) if (term[i] == option && term[count] !~ /^-/) print term[count]
    }' <<<"$help")
    if [[ ! $wanted && $cur == -* ]]; then
        words=$(sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p' <<<"$help")
    elif [[ $wanted || ! $words ]]; then
        case ${wanted:-${help%%$'\n'*}} in
        *DEVICE* | D) words=$(devctl list --json 2>/dev/null | grep -oP '"id": *"\K[^"]+') ;;
        *PID*) words=$(devctl ps --json 2>/dev/null | grep -oP '"pid": *\K[0-9]+') ;;
        CLASS) words='high normal low' ;;
        *FILE* | *PATH | DIR) _filedir && return ;;
        *) words='' ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$cur" | sort -u)
    __ltrim_colon_completions "$cur"
}

complete -F _devmux devctl devmuxd devmux-train devmux-bench devmux-kubernetes
