export { startChat, type Chat, type IncomingRequest } from './chat.js';
export { readChatSettings } from './settings.js';
