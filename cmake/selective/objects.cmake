# The symbols, references and strings of object files, as READELF shows them.
#
# A node is one section of one object, as "3:.text.tn_sin", where 3 is the id that read_object was given. The tables are
# global properties.

set(ENV{LC_ALL} C)

macro(remember key)
  set_property(GLOBAL PROPERTY "${key}" "${ARGN}")
endmacro()

macro(recall variable key)
  get_property(${variable} GLOBAL PROPERTY "${key}")
endmacro()

# Sets `functions` and `variables` to the names of those that other objects can see, `weak_variables` to the weak ones,
# and `imports` to the symbols that it lacks.
function(read_object id path)
  execute_process(COMMAND ${READELF} -W -S -s -r ${path} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  remember("path ${id}" "${path}")
  # Brackets and semicolons mean something in a list.
  string(REGEX REPLACE "[][;]" "|" text "${text}")

  string(REGEX MATCHALL "[0-9]+\\| [^ ]+ +(PROG|NO)BITS +[0-9a-f]+ [0-9a-f]+" lines "${text}")
  foreach(line IN LISTS lines)
    string(REGEX MATCH "([0-9]+). ([^ ]+) .* ([0-9a-f]+)$" line "${line}")
    set(section_${CMAKE_MATCH_1} ${CMAKE_MATCH_2})
    set_property(GLOBAL PROPERTY "start ${id}:${CMAKE_MATCH_2}" 0x${CMAKE_MATCH_3})
    set_property(GLOBAL PROPERTY "local ${id}:${CMAKE_MATCH_2}" ${id}:${CMAKE_MATCH_2})
  endforeach()

  foreach(list functions variables weak_variables imports)
    set(${list} "")
  endforeach()
  string(REGEX MATCHALL "(FUNC|OBJECT|NOTYPE|TLS) +[A-Z]+ +[A-Z]+ +([0-9]+|UND) [^ \n]+" lines "${text}")
  foreach(line IN LISTS lines)
    string(REGEX MATCH "([A-Z]+) +([A-Z]+) +[A-Z]+ +([0-9A-Z]+) (.+)" line "${line}")
    set(name ${CMAKE_MATCH_4})
    if(CMAKE_MATCH_3 STREQUAL "UND")
      list(APPEND imports ${name})
    elseif(CMAKE_MATCH_2 STREQUAL "LOCAL")
      set_property(GLOBAL PROPERTY "local ${id}:${name}" ${id}:${section_${CMAKE_MATCH_3}})
    else()
      set_property(GLOBAL PROPERTY "global ${name}" ${id}:${section_${CMAKE_MATCH_3}})
      if(CMAKE_MATCH_1 STREQUAL "FUNC")
        list(APPEND functions ${name})
      elseif(CMAKE_MATCH_2 STREQUAL "WEAK")
        list(APPEND weak_variables ${name})
      else()
        list(APPEND variables ${name})
      endif()
    endif()
  endforeach()

  string(REPLACE "\n\n" ";" paragraphs "${text}")
  foreach(paragraph IN LISTS paragraphs)
    if(paragraph MATCHES "^Relocation section '\\.rela([^']+)'")
      set_property(GLOBAL PROPERTY "relocations ${id}:${CMAKE_MATCH_1}" "${paragraph}")
    endif()
  endforeach()

  foreach(list functions variables weak_variables imports)
    set(${list} "${${list}}" PARENT_SCOPE)
  endforeach()
endfunction()

# Sets `references` to the places in a node that refer to another. read_reference takes one apart.
function(find_references node)
  recall(text "relocations ${node}")
  string(REGEX MATCHALL "[0-9a-f]+ +[0-9a-f]+ +R_[A-Z0-9_]+ +[0-9a-f]+ +[^ \n]+ [-+] [0-9a-f]+" lines "${text}")
  set(references "${lines}" PARENT_SCOPE)
endfunction()

# Sets `offset` to where the reference lies in its node, and `target` to the node that it names, if that is ours. With
# `wants_text`, it sets `text` to the string there, or to nothing.
function(read_reference node reference wants_text)
  string(REGEX MATCH "^[0-9]+" id ${node})
  string(REGEX MATCH "([0-9a-f]+) +[0-9a-f]+ +([A-Z0-9_]+) +([0-9a-f]+) +([^ ]+) (.) (.+)" reference "${reference}")
  set(kind ${CMAKE_MATCH_2})
  set(position 0x${CMAKE_MATCH_3})
  set(symbol ${CMAKE_MATCH_4})
  set(addend "${CMAKE_MATCH_5} 0x${CMAKE_MATCH_6}")
  math(EXPR offset 0x${CMAKE_MATCH_1})
  get_property(target GLOBAL PROPERTY "local ${id}:${symbol}")
  if(NOT target)
    get_property(target GLOBAL PROPERTY "global ${symbol}")
  endif()

  set(text "")
  if(wants_text AND target MATCHES "^${id}:\\.rodata")
    # On x86-64, code counts from the end of the four bytes that hold the address.
    if(kind STREQUAL "R_X86_64_PC32")
      string(APPEND addend " + 4")
    endif()
    recall(start "start ${target}")
    recall(path "path ${id}")
    math(EXPR position "${start} + ${position} ${addend}")
    file(READ ${path} bytes OFFSET ${position} LIMIT 1024)
    # A regular expression stops at the first NUL.
    if(bytes MATCHES "^([A-Za-z_][A-Za-z0-9_.: ]*)(\\(|$)")
      set(text "${CMAKE_MATCH_1}")
    endif()
  endif()
  set(offset ${offset} PARENT_SCOPE)
  set(target "${target}" PARENT_SCOPE)
  set(text "${text}" PARENT_SCOPE)
endfunction()
