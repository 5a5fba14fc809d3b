# usage: awk -f drop_additions.awk OLD.abi NEW.abi
# Prints NEW.abi without the values that were appended to enums, or the members that were appended to structs that may
# grow. What is left must then equal OLD.abi. A suppression in abidiff would also hide other changes to those types.
BEGIN {
    FS = "'"
    # Beside those that start with their size, these may grow, since only the library makes them.
    may_grow["tn_kernel_call"] = may_grow["tn_node"] = may_grow["tn_parameter_update"] = 1
}

{ is_old = FNR == NR }

/<(class|enum|union)-decl / && !/\/>$/ {
    type = $2
    count = 0
    if (is_old && /<enum-decl /)
        may_grow[type] = 1
    else if (is_old)
        old_size[type] = $4
    else if (/<class-decl / && type in may_grow && type in old_size && $4 + 0 > old_size[type] + 0)
        sub(/size-in-bits='[0-9]+'/, "size-in-bits='" old_size[type] "'")
}

/<(data-member|enumerator) / {
    count++
    if (is_old)
        old_count[type] = count
    is_appended = !is_old && type in may_grow && type in old_count && count > old_count[type]
}

is_old && /<var-decl name='size'/ && count == 1 { may_grow[type] = 1 }

!is_old && !is_appended { print }

/<\/data-member>|<enumerator / { is_appended = 0 }
