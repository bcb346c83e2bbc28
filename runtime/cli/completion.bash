# Completion for bash, and for zsh after `autoload -U +X bashcompinit && bashcompinit`.
# Commands, options and their choices are read from `famc --help`, so they are always the installed ones.

_famc() {
  local famc=${COMP_WORDS[0]} command=${COMP_WORDS[1]} word=${COMP_WORDS[COMP_CWORD]}
  local before=${COMP_WORDS[COMP_CWORD - 1]} choices="" help
  COMPREPLY=()
  if [ "$COMP_CWORD" -eq 1 ]; then
    choices="--help --version $("$famc" --help | sed -n '/^COMMANDS/,/^$/s/^  \([a-z][a-z]*\).*/\1/p')"
  else
    help=$("$famc" "$command" --help 2>/dev/null | sed '/^EXAMPLE/,$d')
    if [[ $word == -* ]]; then
      choices=$(sed -n 's/^ *\(-h, *\)\{0,1\}\(--[a-z0-9-]*\).*/\2/p' <<<"$help")
    elif [[ $before == --* ]]; then
      choices=$(awk -v option="$before" '$1 == option && $2 ~ /\|/ { gsub(/\|/, " ", $2); print $2 }' <<<"$help")
    elif [ "$COMP_CWORD" -eq 2 ] && [[ $help == *"'famc models'"* || $command == models ]]; then
      choices=$("$famc" models | sed -n 's/^\([a-z][a-z0-9_]*\)  *[A-Z].*/\1/p')
    fi
  fi
  # Where nothing matches, the shell offers files.
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
}

complete -o default -F _famc famc
