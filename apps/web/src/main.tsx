import { createRoot } from 'react-dom/client';
import { App } from './app.js';
import { handleSignInCallback } from './session/sign-in-callback.js';
import { restoreTheme } from './ui/theme.js';
import './styles/base.css';
import './styles/components.css';
import './styles/pages.css';

restoreTheme();
const errorMessage = await handleSignInCallback();
createRoot(document.getElementById('root') as HTMLElement).render(<App errorMessage={errorMessage} />);
