#compdef exitgate
# Completion for zsh. It asks the program's own --help, so it knows every command and flag.

local -a chosen commands flags
local word ends=${words[(i)--]}

if ((ends < CURRENT)); then
    words=("${(@)words[ends + 1, -1]}")
    ((CURRENT -= ends))
    _normal
    return
fi

for word in "${(@)words[2, CURRENT - 1]}" ""; do
    case "$chosen" in
    sandbox) commands=(add ls env rm quarantine release) ;;
    firewall) commands=(show remove) ;;
    log) commands=(verify export) ;;
    "" | policy)
        commands=(${(f)"$(exitgate $chosen --help |
            sed -n '/Example/q; s/^  \([a-z]*\)  *\([a-z].*\)/\1:\2/p')"})
        ;;
    *) commands=() ;;
    esac
    ((${${(@)commands%%:*}[(Ie)$word]})) && chosen+=($word)
done

if [[ $PREFIX == -* ]]; then
    flags=(${(f)"$(exitgate $chosen --help |
        sed -n 's/^  [-a-z, ]\{4\}\(--[-a-z]*\)\( [A-Z][^ ]*\)\{0,1\}  *\(.*\)/\1:\3/p')"})
    _describe flag flags
elif ((CURRENT == $#chosen + 2 && $#commands)); then
    _describe command commands || _files
else
    _files
fi
