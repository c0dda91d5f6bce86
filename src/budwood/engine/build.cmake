# Shortens the build of llama-cpp-python. Its groups of files fit the version in pyproject.toml.
#
# ggml, which does the arithmetic, and the GPU back ends are compiled as their makers have them.

# We load neither of these. A plain variable hides the cached one, which the binding forces on.
set(LLAMA_BUILD_COMMON OFF)
set(LLAVA_BUILD OFF)
set(LLAMA_ALL_WARNINGS OFF)

# Compiles as one file those of `sources` that match, so that the headers and templates that they
# share are compiled once. Any further arguments are the compiler's options.
macro(budwood_unit name pattern)
    set(members ${sources})
    list(FILTER members INCLUDE REGEX "${pattern}")
    list(FILTER sources EXCLUDE REGEX "${pattern}")
    list(TRANSFORM members REPLACE "^.+$" "#include \"\\0\"\n")
    set(unit "${CMAKE_BINARY_DIR}/budwood/${name}.cpp")
    file(WRITE "${unit}" ${members})
    set_source_files_properties("${unit}" TARGET_DIRECTORY llama PROPERTIES COMPILE_OPTIONS "${ARGN}")
    list(APPEND units "${unit}")
endmacro()

function(budwood_regroup_llama)
    get_target_property(sources llama SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    list(TRANSFORM sources REPLACE "^.*/models/" "models/")

    # What runs for each token keeps the full optimisation. It comes first, since of several
    # copies of a template the linker keeps the first.
    budwood_unit(memory "^llama-(kv-cache|memory|moe-cache)")
    budwood_unit(tokenizer "^(llama-vocab|unicode)\\.")
    budwood_unit(graph "^llama-(batch|context|cparams|graph|hparams|impl|io)\\.")
    # The loader, and the samplers, grammars and quantizer, which Budwood never calls.
    budwood_unit(rest "^[^/]+$" -Og)
    # A model's own file only calls the code above. Some define the same names, so there are two.
    # The smallest comes last, so that no core waits long for the other.
    budwood_unit(models "^models/[^g-l]" -Og)
    budwood_unit(models-g-to-l "." -Og)

    set_target_properties(llama PROPERTIES SOURCES "${units}" UNITY_BUILD OFF)
    # Calls within the library go direct, which makes up for the inlining that -Og leaves out.
    set_target_properties(llama PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
    target_link_options(llama PRIVATE "$<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic-functions>")
endfunction()

cmake_language(DEFER CALL budwood_regroup_llama)
