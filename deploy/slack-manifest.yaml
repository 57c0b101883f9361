display_information:
  name: Deputy
  description: Diagnoses incidents, and runs the fix that you approve
features:
  bot_user:
    display_name: deputy
    always_online: true
  shortcuts:
    - name: Save to timeline
      type: message
      callback_id: save_to_timeline
      description: Add this message to the incident's timeline
  slash_commands:
    - command: "/incident"
      description: Open, inspect or resolve an incident
      usage_hint: open, list, status, ask, propose, resolve, help
      should_escape: true
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - channels:read
      - chat:write
      - commands
      - files:write
      - groups:history
      - groups:read
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events:
      - app_mention
