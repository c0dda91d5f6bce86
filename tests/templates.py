"""Chat templates in the three styles of tool calls, as short as they can be."""

_REPLY = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
_TOOLS = "{% if tools %}<|im_start|>system\n{{ tools | tojson }}\nHOW<|im_end|>\n{% endif %}"
_TURNS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls or [] %}{% set f = call.function %}CALL{% endfor %}"
    "<|im_end|>\n{% endfor %}"
)


def _template(how, call):
    return _TOOLS.replace("HOW", how) + _TURNS.replace("CALL", call) + _REPLY


HERMES = _template(
    "Put name and arguments in <tool_call>.", "<tool_call>\n{{ f | tojson }}\n</tool_call>"
)
LLAMA_3 = _template(
    "{# <|start_header_id|> #}Reply in JSON.",
    '{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }} }',
)
GEMMA = _template(
    "Call them.",
    "<|tool_call>call:{{ f.name }}{ {%- for k, v in f.arguments.items() %}"
    '{{ k }}:<|"|>{{ v }}<|"|>{% endfor %}}<tool_call|>',
)
