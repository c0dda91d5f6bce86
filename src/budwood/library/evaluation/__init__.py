"""The same problems under each arm, with controls: accuracy and cost."""
