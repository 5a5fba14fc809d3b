# usage: awk -f compare_ops.awk NEW_OPS OLD_OPS
# Fails unless each old line of list-ops is still there. A schema may have gained last arguments that have defaults.
function extends(new, old,    end, rest, count, added, i) {
    end = index(old, ") -> ")
    if (!end || substr(new, 1, end - 1) != substr(old, 1, end - 1))
        return 0
    rest = substr(new, end)
    if (substr(rest, index(rest, ") -> ")) != substr(old, end))
        return 0
    rest = substr(rest, 1, index(rest, ") -> ") - 1)
    gsub(/\[[^]]*\]|, \*/, "", rest)
    count = split(rest, added, ", ")
    for (i = 2; i <= count; i++)
        if (added[i] !~ /=/)
            return 0
    return added[1] == ""
}

BEGIN { FS = "[( ]" }

FNR == NR {
    now[$1] = $0
    next
}

now[$1] != $0 && !extends(now[$1], $0) {
    print "this op has changed or gone:\n  was " $0 "\n  now " now[$1]
    failed = 1
}

END { exit failed }
