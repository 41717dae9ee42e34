# The conformance scenarios of revision 2025-11-25 that fail through the gateway.
#
# In each, the server sends a request of its own to the client in mid-call. The answer is another
# POST, which can reach a replica that does not hold the call. The gateway therefore passes questions
# only as `input_required` results, between peers of revision 2026-07-28, and gives others an error.
server:
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
