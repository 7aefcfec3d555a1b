# For Socket Mode, which needs no way in to the hub. docs/chat.md has the changes for HTTP.
display_information:
  name: fleetstep
  description: Plans, starts and approves upgrades of Kubernetes fleets.
features:
  bot_user:
    display_name: fleetstep
  slash_commands:
    - command: /fleetstep
      description: Plan, start, follow and approve upgrades
      usage_hint: versions | plan | upgrade | status | approve | pause | resume | abort | freeze | help
      should_escape: false
oauth_config:
  scopes:
    bot:
      - commands
      - chat:write
      - chat:write.public
settings:
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  token_rotation_enabled: false
