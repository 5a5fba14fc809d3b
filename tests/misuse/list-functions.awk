# Turns C declarations, one to a line, into the descriptions of api.h. Types are described as functions come to use them.

function trim(text) {
    gsub(/^ +| +$/, "", text)
    return text
}

# Splits at the commas that are outside brackets.
function split_list(text, items,    count, depth, i, letter, start) {
    start = 1
    for (i = 1; i <= length(text) + 1; i++) {
        letter = substr(text, i, 1)
        depth += (letter == "(") - (letter == ")")
        if (letter == "" || (letter == "," && !depth)) {
            items[++count] = trim(substr(text, start, i - start))
            start = i + 1
        }
    }
    return count
}

# Sets NAME and TYPE. A pointer to a function has a TYPE such as "int (*)(void *data)".
function parse(declaration) {
    if (match(declaration, /\(\* ?[a-z0-9_]+\)/)) {
        NAME = trim(substr(declaration, RSTART + 2, RLENGTH - 3))
        TYPE = substr(declaration, 1, RSTART - 1) "(*)" trim(substr(declaration, RSTART + RLENGTH))
    } else {
        match(declaration, /[A-Za-z0-9_]+$/)
        NAME = substr(declaration, RSTART)
        TYPE = trim(substr(declaration, 1, RSTART - 1))
    }
}

function identifier(type) {
    gsub(/struct /, "", type)
    gsub(/ ?\*/, "_p", type)
    gsub(/[^A-Za-z0-9_]+/, "_", type)
    return "type_" (type == "_Bool" ? "bool" : type)
}

# How to write the type in a cast.
function spelling(type) {
    return type ~ /\(/ ? "callback_" substr(describe(type), 7) : type
}

function define(fields,    name) {
    name = "type_" ++type_count
    print "static const struct type " name " = {" fields "};"
    return "&" name
}

function describe_enum(type,    items, count, i, value, values, least, most) {
    count = split_list(enums[type], items)
    for (i = 1; i <= count; i++) {
        value = substr(items[i], index(items[i], "=") + 1) + 0
        values = values (i > 1 ? "|" : "") value
        least = i == 1 || value < least ? value : least
        most = i == 1 || value > most ? value : most
    }
    return define("ENUM(" type ", \"" values "\", \"" (least - 1) "|" (most + 1) "\")")
}

# Arrays and nested structs are left as they are.
function describe_struct(type,    body, lines, line_count, items, count, i, j, base, name, rows, row_count) {
    body = structs[type]
    gsub(/(struct|union) \{[^}]*\}[^;]*;/, "", body)
    line_count = split(body, lines, ";")
    for (i = 1; i < line_count; i++) {
        count = split_list(lines[i], items)
        for (j = 1; j <= count && items[j] !~ /\[|reserved$/; j++) {
            parse(j > 1 ? base " " items[j] : items[j])
            name = NAME
            base = TYPE
            sub(/ ?\*$/, "", base)
            rows = rows "\n    {\"" name "\", " describe(TYPE) ", offsetof(" type ", " name ")},"
            row_count++
        }
    }
    print "static const struct member members_of_" type "[] = {" rows "\n    {0}};"
    return define("STRUCT(" type ", " ((type "_init") in exported ? "\"" type "_init\"" : "NULL") ")")
}

# The stub answers with the like of its first argument that has the result's type.
function describe_callback(type,    cut, result, parameters, items, count, i, first, like, answer, name) {
    cut = index(type, "(*)")
    result = trim(substr(type, 1, cut - 1))
    parameters = substr(type, cut + 4, length(type) - cut - 4)
    like = "NULL"
    count = split_list(parameters, items)
    for (i = count; i >= 1; i--) {
        parse(items[i])
        first = NAME
        if (TYPE == result)
            like = "&" NAME
    }
    if (result != "void")
        answer = result " result; answer(" describe(result) ", " like ", &" first ", &result); return result;"
    name = type_count + 1
    print "typedef " result " (*callback_" name ")(" parameters ");"
    print "static " result " stub_" name "(" parameters ") {" answer "}"
    return define("CALLBACK(stub_" name ")")
}

function describe_pointer(type,    target, writable) {
    target = trim(substr(type, 1, length(type) - 1))
    writable = !(sub(/const$/, "", target) || (target !~ /\*$/ && sub(/^const /, "", target)))
    return define("POINTER(" describe(target) ", " writable ")")
}

# The address of the type's description.
function describe(type,    plain, address) {
    if (type in described)
        return described[type]
    plain = type
    sub(/^const /, "", plain)
    if (identifier(type) in known)
        address = "&" identifier(type)
    else if (identifier(plain) in known)
        address = "&" identifier(plain)
    else if (type in enums)
        address = describe_enum(type)
    else if (type in structs)
        address = describe_struct(type)
    else if (type in callbacks)
        address = describe(callbacks[type])
    else if (type ~ /\(/)
        address = describe_callback(type)
    else if (type ~ /\*$/)
        address = describe_pointer(type)
    else
        address = "&" identifier(type)
    return described[type] = address
}

# Functions with the same types share a caller.
function caller(result, types, arguments,    name, call) {
    if ((result, types) in callers)
        return callers[result, types]
    name = "call_" ++caller_count
    call = "((" result " (*)(" types "))function)(" arguments ");"
    print "static void " name "(void (*function)(void), void *const *arguments, void *result) {"
    print "    " (result == "void" ? "" : "*(" result " *)result = ") call "\n}"
    return callers[result, types] = name
}

function row(name,    items, count, i, parameter, type, types, arguments, members, result) {
    count = parameters_of[name] == "void" ? 0 : split_list(parameters_of[name], items)
    for (i = 1; i <= count; i++) {
        if (items[i] == "...") {
            types = types ", ..."
            continue
        }
        parse(items[i])
        parameter = NAME
        type = TYPE
        members = members "{\"" parameter "\", " describe(type) ", 0}, "
        types = types (i > 1 ? ", " : "") spelling(type)
        arguments = arguments (i > 1 ? ", " : "") "*(" spelling(type) " *)arguments[" (i - 1) "]"
    }
    result = exported[name]
    return "    {\"" name "\", " caller(result, count ? types : "void", arguments) ", " \
        (result == "void" ? "NULL" : describe(result)) ", (const struct member[]){" members "{0}}},"
}

/^(enum|struct) / {
    body = substr($0, index($0, "{") + 1)
    sub(/\}$/, "", body)
    if ($1 == "enum")
        enums[$2] = body
    else
        structs[$2] = body
}

/^typedef / {
    parse(substr($0, length("typedef ") + 1))
    callbacks[NAME] = TYPE
}

/^extern / {
    count = split($0, words, /[ ,]+/)
    for (i = 1; i <= count; i++)
        known[words[i]]
}

# The two functions that are left out are for plug-ins to define.
/^visibility/ && !/ tn_(backend|library)_open\(/ {
    sub(/^[^ ]* /, "")
    sub(/ __attribute__.*/, "")
    bracket = index($0, "(")
    parse(substr($0, 1, bracket - 1))
    names[++function_count] = NAME
    exported[NAME] = TYPE
    parameters_of[NAME] = trim(substr($0, bracket + 1, length($0) - bracket - 1))
}

END {
    print "#include \"misuse/api.h\"\n"
    for (n = 1; n <= function_count; n++)
        rows[n] = row(names[n])
    print "\nconst struct function functions[] = {"
    for (n = 1; n <= function_count; n++)
        print rows[n]
    print "};\nconst int function_count = " function_count ";"
}
