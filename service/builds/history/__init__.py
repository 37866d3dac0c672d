"""The main branch's results over time: recording them, finding steps, alerts and bisections."""
